"""The default classifier: a logarithmic opinion pool of models, each on its own features.

A *view* is a transformer that turns the responses into features, or a classifier. A *source* is a
view together with the columns that it reads, and a *candidate* is a source fitted in every fold.
The candidates that are selected are refitted to all cells, and become the *members* of the *pool*.
"""
