"""Model-written texts that fit any video. They stand in for other clips where a metric has too few of them."""

DESCRIPTIONS = (
    "The video opens on a man in a room. He is talking to someone. The camera moves closer to his face. A woman "
    "listens to him. She answers. He looks worried. The shot changes to another man. He is wearing a dark suit. They "
    "walk to a door. The clip ends as he looks away.",
    "A woman is standing indoors. She is holding an object in her hand. She speaks to the camera. She turns her head. "
    "She smiles. A man comes in. The two of them have a conversation. He nods. She sits down on a chair. The picture "
    "fades out.",
    "The first scene takes place outdoors. There are buildings and trees around. Some people are walking. A man in a "
    "black jacket looks around. The camera follows him. He stops. He says something to another man. The scene changes. "
    "A car goes by. He leaves.",
    "A close-up shows a person's face. The expression is serious. The light is low. The camera cuts to a woman. She "
    "looks at the man. He speaks to her. The camera goes back to the man. Other people stand behind them. He turns "
    "around. The video closes with a shot of the man.",
    "Two men are sitting at a table. One of them wears a white shirt. He is speaking and gesturing with his hands. The "
    "other man replies. The camera switches between them. One man gets up. He picks something up. He walks out of the "
    "room. A woman is watching. They keep talking.",
    "A group of people is shown. A man stands in front of them. He raises his hand. The others look at him. The view "
    "pans across the scene. Text appears on the screen. A person moves forward. A woman talks with a man. Music is "
    "playing. The video ends.",
    "A character is in the middle of the frame. The character turns to the right. The character walks forward. Another "
    "character appears on the left. They look at each other. The camera angle changes. One of them reaches out a hand. "
    "He lowers his head. He opens his mouth. The camera zooms in.",
    "The video begins with a young man. He is seen from behind. He enters a place. A woman with long hair is there. "
    "She says something. He seems surprised. The scene shifts to a different setting. The man is talking again. "
    "Someone is showing how to do something. The last scene shows the man and the woman.",
)
