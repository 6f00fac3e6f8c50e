"""Stand-ins for other projects' compiled extensions, each named for its original.

`jit3d.install_aliases()` supplies them at the originals' module names, so that the projects' Python stays unedited.
"""
