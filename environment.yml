# From the top of a clone: conda env create -f environment.yml
name: webmcp-stats
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - jupyterlab
  - matplotlib-base
  - numpy
  - pandas
  - pyarrow
  - scipy
  - seaborn-base
  - statsmodels
  - pip
  - pip:
      - --editable .  # brings the smaller dependencies
