"""Python imports this as it starts. It installs our hooks, and then makes way for any other module of its name."""

from autocode_start import watch

watch.run_other_sitecustomize()
