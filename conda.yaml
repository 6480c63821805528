# Third-party packages only. MLflow caches an environment by this text, so listing the project
# here would run stale code; src/run.py imports it from the checkout.
name: transferlab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - click>=8.5.1
      - filelock>=4.7
      - huggingface-hub>=1.33
      - jinja2>=3.1.6
      - matplotlib>=3.11.2
      - mlflow>=3.19
      - numpy>=2.5.2
      - opencv-python-headless>=5.1.0.95
      - openpyxl>=3.1.5
      - optuna>=5.1
      - pandas>=3.1.2
      - pillow>=13.1
      - pillow-heif>=1.10
      - platformdirs>=4.16
      - psutil>=7.2.2
      - pyarrow>=26.0.1
      - pydantic>=2.14.4
      - pyyaml>=6.0.5
      - rich>=15.0
      - safetensors>=0.8
      - scikit-learn>=1.10
      - scipy>=1.18.1
      - sqlalchemy>=2.1.11
      - timm>=1.0.29
      - torch>=2.11
      - torchvision>=0.26
      - urllib3>=2.8.1
