# `make docs` builds the manual into build/site.
site_name: jaxrl
site_dir: build/site
strict: true
use_directory_urls: false  # So that the pages open from disk.
exclude_docs: /site/
hooks: [docs/site/reference.py]  # Adds the API reference, and its menu.
validation:
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so the pages need no network.
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site/fields.py]
            docstring_section_style: list
            docstring_options: {warnings: false}  # tests/test_docstrings.py checks them.
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - building.md
  - Score an agent: [evaluating.md, agents.md, own-agents.md, checking.md, sweeps.md]
  - Compare with others: [baselines.md, reports.md, logs.md, statistics.md]
  - Audit its values: [audit.md, video.md, returns.md]
  - Find its failures: [diagnosing.md, comparing.md]
  - Choose an environment: [gymnasium.md, jax-environments.md, protocols.md]
  - Train: [training.md, environment.md, trainers.md, replay-buffers.md]
  - Run at scale: [running.md, accelerators.md]
  - Use episodes as data: [data.md, memories.md]
  - Run a study: [findings.md, shift.md, imitation.md, voting.md]
  - Reference: [speed.md, limits.md, console.md, kernel.md, formats.md, architecture.md, migrating.md]
