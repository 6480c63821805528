from transferlab.cli.main import main

main()
