"""Where work runs: on threads, on a Dask cluster, and in a workspace that resumes."""
