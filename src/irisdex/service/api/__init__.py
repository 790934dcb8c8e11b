"""The routes that programs call. Each module lists its routers in `ROUTERS`."""
