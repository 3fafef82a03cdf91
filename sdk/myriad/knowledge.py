"""What a knowledge base holds and finds."""

from myriad.resources import Resource


class Passage(Resource):
    """`source` names the file, and `place` the heading, page or row in it."""

    source: str
    place: str = ""
    text: str
    score: float
