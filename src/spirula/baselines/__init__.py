"""The methods that the two papers compare with, and their stronger relatives."""
