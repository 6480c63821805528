from support import BIN

from transferlab.text import shell


def test_commands_are_printed_for_powershell_on_windows(monkeypatch):
    monkeypatch.setattr(shell, "POWERSHELL", True)
    words = ["x", "--data-root", r"C:\Ann's $photos", r"C:\plain", "8,32"]
    assert shell.join(words) == r"x --data-root 'C:\Ann''s $photos' C:\plain '8,32'"
    assert shell.with_variable("URI", "sqlite:///a", "x") == "$env:URI = 'sqlite:///a'; x"
    monkeypatch.setenv("PATH", "")
    assert shell.program("mlflow").startswith(f"& '{BIN}")


def test_commands_are_printed_for_a_posix_shell_elsewhere(monkeypatch):
    monkeypatch.setattr(shell, "POWERSHELL", False)
    assert shell.with_variable("URI", "a b", shell.join(["x", "$y"])) == "URI='a b' x '$y'"
