"""The one page of `serve` and `report`: its documents, and in assets/ the scripts that draw them."""
