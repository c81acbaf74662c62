"""The steps from a listing of SOURCE to a committed snapshot."""
