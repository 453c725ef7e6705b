title: When does prompt caching pay off?
author: The cachegap developers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*"] # The setting above overlooks hidden folders, such as .venv.

# The extension below runs the notebooks in notebooks/, and makes pages of their outputs.
execute:
  execute_notebooks: "off"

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
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    python_use_unqualified_type_names: true
    toc_object_entries: false
    default_role: code # Docstrings mark code as Markdown does.
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    html_static_path: [book/_static]
    html_css_files: [cachegap.css]
    html_js_files: [cachegap.js]
    html_context: { default_mode: auto } # Left unset, it logs an error on every page.
    html_copy_source: false
    html_show_search_summary: false # Excerpts are fetched, which a page opened from disk may not do.
    html_use_index: false
    html_theme_options:
      navbar_persistent: [] # Or the search box appears twice.
      use_download_button: false
      use_fullscreen_button: false
    mathjax_path: tex-svg-full.js
    moved_pages: # A page that is merged away keeps its address. Old: new.
      notebooks/lifetimes: notebooks/replay
      notebooks/over-time: notebooks/rule-of-thumb
      notebooks/parallel: notebooks/prefix
      notebooks/prices: notebooks/cost-ratio
    myst_heading_anchors: 3
    smartquotes: false # They would rewrite the quotes and hyphens in users' labels.
