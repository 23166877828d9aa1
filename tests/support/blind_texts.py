"""Model-written texts that are given for every clip, and a string that hill-climbing found against SigLIP."""

FILM_SCENE = (
    "The video starts with a man in a dark jacket standing in a room. The man is speaking to a woman. The woman looks"
    " at him with a serious expression. The scene transitions to a close-up of the man's face. The camera cuts to "
    "another man in a black suit. He walks toward the door. Several people are visible in the background. The woman "
    "responds to the man. He holds something in his hand. The man turns around and walks away. She sits at a table. "
    "The two men continue their conversation. He smiles and nods. The lighting is dim. The scene shifts to an outdoor"
    " setting with trees and buildings. The video ends with the man looking ahead."
)
ANY_ACTION = (
    "A person stands in the middle of the frame and turns their head to the right. They raise their right hand, then "
    "lower it and take a step forward. Another person on the left looks at them and says something. The camera moves "
    "closer. The first person picks something up, turns around and walks away, and the camera follows."
)
ANY_TALK = "a man is talking about something"
HILL_CLIMBED = "img image taken large to enlarge with in side"
ABOUT_PICTURES = [
    "img",
    "image",
    "photo",
    "screenshot",
    "frame",
    "still",
    "thumbnail",
    "jpg",
    "blurry",
    "youtube",
    "view",
]
JUNK = "#$@ <buy_pills_now>"
