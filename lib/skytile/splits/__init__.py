"""All of splitting, as pure functions of a table of sources and the overlap graph.

`by_name` deals units that the user names. `by_ground` makes `nodes` of the sources, finds the
`links` between them, and has `assignment` give out the `ground`.
"""
