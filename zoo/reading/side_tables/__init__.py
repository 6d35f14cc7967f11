"""Side tables joined to the data: animals, weather, features and spans of known states."""
