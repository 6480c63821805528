# Third-party packages only. MLflow caches an environment by this text, so listing the project
# here would run stale code; src/run.py imports it from the checkout.
name: transferlab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - click>=8.2.1
      - filelock>=3.16.1
      - huggingface-hub>=0.34
      - jinja2>=3.1.4
      - matplotlib>=3.9.2
      - mlflow>=3.19
      - numpy>=2.1.3
      - opencv-python-headless>=4.10.0.84
      - openpyxl>=3.1.5
      - optuna>=5.1
      - pandas>=2.2.3
      - pillow>=11.3
      - pillow-heif>=1.1
      - platformdirs>=4.3.6
      - psutil>=6.1
      - pyarrow>=18
      - pydantic>=2.10.6
      - pyyaml>=6.0.2
      - rich>=13.9.4
      - safetensors>=0.5.3
      - scikit-learn>=1.6.1
      - scipy>=1.14.1
      - sqlalchemy>=2.0.36
      - timm>=1.0.29
      - torch>=2.11
      - torchvision>=0.26
      - urllib3>=2.2.3
