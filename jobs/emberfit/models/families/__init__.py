"""One solver per module; `emberfit.spec.families` lists which family uses which."""
