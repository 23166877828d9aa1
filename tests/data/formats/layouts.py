"""The same three captions in every layout."""

import json

CAPTIONS = {"7": ("A café, open.", 'It says "hi".'), "8": ("two cats",)}
ROWS = [(int(name), text) for name, texts in CAPTIONS.items() for text in texts]
CLIPS = [(int(name), list(texts)) for name, texts in CAPTIONS.items()]
CSV = 'video_id,caption\n7,"A café, open."\n7,"It says ""hi""."\n8,two cats\n'


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


_JSON = {
    "plain": CAPTIONS,
    "numbered": {"7": {"31": ROWS[0][1], "32": ROWS[1][1]}, "8": {"33": "two cats"}},
    "nested": {name: {"refs": [texts], "cands": ["x"]} for name, texts in CLIPS},
    "pycocoevalcap": {
        name: [{"image_id": name, "id": text, "caption": text} for text in texts] for name, texts in CLIPS
    },
    "coco results": [{"image_id": name, "caption": text} for name, text in ROWS],
    "coco": {
        "info": {"description": "not a caption"},
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "annotations": [{"id": n, "image_id": name, "caption": text} for n, (name, text) in enumerate(ROWS)],
    },
    "karpathy": {
        "dataset": "coco",
        "images": [
            {
                "cocoid": name,
                "imgid": 0,
                "filename": f"{name}.jpg",
                "split": "test",
                "sentences": [{"raw": text, "tokens": ["x"], "imgid": 0} for text in texts],
            }
            for name, texts in CLIPS
        ],
    },
    "msr-vtt": {
        "videos": [{"video_id": str(name), "id": 0, "split": "test", "category": name} for name, _ in CLIPS],
        "sentences": [{"video_id": str(name), "sen_id": 0, "caption": text} for name, text in ROWS],
    },
    "msr-vtt by clip": [
        {"video_id": name, "caption": texts, "url": "u", "category": 1, "start time": 40.5, "end time": 50}
        for name, texts in CLIPS
    ],
    "vatex": [{"videoID": name, "enCap": texts, "chCap": ["一只狗"]} for name, texts in CLIPS],
    "by split": {"test": CAPTIONS},
    "7 against '7'": [{"id": name, "text": text} for name, (_, text) in zip((7, "7", 8.0), ROWS, strict=True)],
}
LAYOUTS = {name: json.dumps(content, ensure_ascii=False, indent=1) for name, content in _JSON.items()} | {
    "value": lines({"vid_name": name, "clip_id": 0, "descs": [{"desc": t} for t in texts]} for name, texts in CLIPS),
    "json lines": lines({"id": name, "references": texts, "prediction": "x"} for name, texts in CLIPS),
    "csv": CSV,
    "csv with row numbers": 'id,Video ID,SENTENCE\n1,7.0,"A café, open."\n2,7,It says "hi".\n3, 8 , two cats\n',
    "semicolons": 'sep=;\nvideo_id;caption\n7;A café, open.\n7;"It says ""hi""."\n8;two cats',
    "title and blank rows": "Our captions,\n\n" + CSV.replace("\n8", "\n,\n\nvideo_id,caption\n8") + "\n,\n",
    "wide": 'id,caption_1,caption_2\n7,"A café, open.","It says ""hi""."\n8,two cats,\n',
    "pandas lists": "id,captions\n7,\"['A café, open.', 'It says \"\"hi\"\".']\"\n8,['two cats']\n",
    "numpy lists": "id,captions\n7,\"['A café, open.' 'It says \"\"hi\"\".']\"\n8,['two cats']\n",
    "charades": 'id,script,descriptions\n7,x,"A café, open.;It says ""hi""."\n8,y,two cats\n',
    "no header": "".join(f"{name}\t{text}\n" for name, text in ROWS),
    "s2vt": "".join(f"beam\t{name}\t{text}\n" for name, text in ROWS),
}

EVENTS = {"v": [(0.0, 4.0, "a dog runs"), (4.0, 10.0, "it sleeps")]}
_TIMED = {
    "activitynet": {"v": {"duration": 10, "timestamps": [[0, 4], [4, 10]], "sentences": ["a dog runs", "it sleeps"]}},
    "tacos": {
        "v": {
            "fps": 25,
            "num_frames": 250,
            "timestamps": [[0, 100], [100, 250]],
            "sentences": ["a dog runs", "it sleeps"],
        }
    },
    "youcook2": {
        "database": {
            "v": {
                "duration": 10,
                "subset": "validation",
                "annotations": [
                    {"id": 0, "segment": [start, end], "sentence": text} for start, end, text in EVENTS["v"]
                ],
            }
        }
    },
    "submission": {
        "version": "VERSION 1.0",
        "external_data": {"used": False},
        "results": {"v": [{"timestamp": [start, end], "sentence": text} for start, end, text in EVENTS["v"]]},
    },
}
TIMED_LAYOUTS = {name: json.dumps(content) for name, content in _TIMED.items()} | {
    "csv": "video;start;end;caption\nv;0;4,0;a dog runs\nv;4;10;it sleeps\n",
    "csv with lists": 'video,timestamp,caption\nv,"[0, 4]",a dog runs\nv,"[4, 10]",it sleeps\n',
}
