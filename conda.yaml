# Third-party packages only. MLflow caches an environment by this text, so listing the project
# here would run stale code; src/run.py imports it from the checkout.
name: transferlab
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - click>=8.5
      - filelock>=4.7
      - jinja2>=3.1
      - matplotlib>=3.11
      - mlflow>=3.19
      - numpy>=2.4
      - optuna>=5.1
      - pandas>=3.1
      - pillow>=13.0
      - pillow-heif>=1.9
      - platformdirs>=4.16
      - psutil>=7.2
      - pydantic>=2.14
      - pyyaml>=6.0
      - rich>=15.0
      - safetensors>=0.8
      - scikit-learn>=1.9
      - scipy>=1.17
      - sqlalchemy>=2.1
      - timm>=1.0.29
      - torch>=2.11
      - torchvision>=0.26
