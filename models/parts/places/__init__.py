"""Parts of models in which an animal responds to places: a centre, or habitat."""
