"""Is a function that a user wrote the model's log density, and another its gradient?"""
