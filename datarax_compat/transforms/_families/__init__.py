"""One file for each family of transforms: the bodies that v1 and v2 share, and v1's classes.

A body holds the argument checks, the sampler and the translation to a native operator. A v1 class adds
`forward` to it, and a v2 class, in the file of the same name under `v2/`, adds `transform`.
"""
