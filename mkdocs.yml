site_name: plmx
site_dir: build/site
strict: true
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: false
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - install.md
  - examples.md
  - Estimators: [gam.md, online-plm.md, incremental-ols.md, modal-plm.md, bayesian-plm.md, subsampling.md]
  - Using a model: [formulas.md, data.md, large-data.md, results.md, plots.md, saving.md, limits.md]
  - R: [from-r.md, r.md]
  - Evidence: [benchmarks.md, whole-interface.md, cells.md, calibration.md]
  - Extending: [plugins.md, architecture.md]
  - api.md
