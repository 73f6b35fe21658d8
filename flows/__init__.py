"""The Prefect flows. They import their jobs late, since deploying needs only their signatures."""
