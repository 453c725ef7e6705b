title: When does prompt caching pay off?
author: The cachegap developers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*"] # The setting above overlooks hidden folders, such as .venv.

# `cachegap book` runs the notebooks itself and hands Jupyter Book finished pages.
# These two settings serve a plain `jupyter-book build .`, which starts a kernel for each notebook.
execute:
  execute_notebooks: force
  raise_on_error: true
  timeout: 600

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

bibtex_bibfiles: [book/references.bib]

latex:
  use_jupyterbook_latex: false

sphinx:
  recursive_update: true
  extra_extensions: [cachegap.book.extension]
  config:
    project: cachegap
    language: en
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_static_path: [book/_static]
    html_css_files: [cachegap.css]
    html_context: { default_mode: auto } # Left unset, it logs an error on every page.
    html_copy_source: false
    html_show_search_summary: false # Excerpts are fetched, which a page opened from disk may not do.
    html_use_index: false
    html_theme_options:
      navbar_persistent: [] # Or the search box appears twice.
      use_download_button: false
      use_fullscreen_button: false
    mathjax_path: tex-svg-full.js
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    smartquotes: false # They would rewrite the quotes and hyphens in users' labels.
