"""Guest images: recipes, building and the cache."""
