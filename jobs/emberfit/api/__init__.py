"""The Python interface. The commands of the same names call it too.

Rows are a location, or a pandas, Polars, Arrow or Spark table. `settings` are dotted keys of the
spec, as `--set` takes them. Bad usage or data raises `emberfit.errors.UserError`.
"""
