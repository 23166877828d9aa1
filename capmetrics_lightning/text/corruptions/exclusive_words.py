"""Nouns of which one cannot stand for another. Words that are joined by a slash can, and are never exchanged."""

_CLASSES = (
    """dog/puppy cat/kitten horse/pony/donkey cow/bull/cattle/calf elephant giraffe zebra bear/panda monkey/gorilla
    rabbit/bunny/hamster pig goat/lamb/sheep lion/tiger snake turtle bird/duck/parrot/pigeon/seagull camel""",
    """car/truck/van/jeep/taxi/suv bus train/locomotive airplane/plane/jet/aircraft helicopter tractor
    boat/ship/canoe/kayak/raft bicycle/bike/motorcycle/motorbike/scooter skateboard surfboard snowboard sled""",
    """guitar/ukulele/banjo piano/keyboard/organ violin/cello/fiddle drum trumpet/trombone/saxophone
    flute/clarinet/recorder harp harmonica accordion""",
    """pizza cake/cupcake/pie/pastry sandwich/burger/hamburger banana apple carrot onion egg/omelet lemon/lime
    pumpkin watermelon/melon pineapple cookie/biscuit donut/doughnut potato tomato""",
    """table/desk/counter chair/stool/seat/couch/sofa/bench bed/mattress/crib ladder toilet sink/bathtub/tub
    refrigerator/fridge oven/stove/microwave piano/keyboard/organ door/gate window fence/wall tree/bush""",
    """kitchen bathroom/restroom bedroom gym/gymnasium classroom/school restaurant/cafe/bar/cafeteria garage/workshop
    beach/shore forest/jungle/wood desert street/road/highway/sidewalk pool/lake/river/pond/ocean/sea
    stadium/field/arena/court/park stage/theater airport church mountain/hill""",
    """ball/football/basketball/baseball/volleyball frisbee/disc kite balloon rope/cord/string umbrella
    phone/cellphone/telephone/smartphone laptop/computer/tablet book/magazine/newspaper/paper clock/watch
    knife/blade/sword hammer/axe/mallet brush/comb/broom/mop spoon/fork/spatula towel/cloth/rag/napkin
    bottle/cup/mug/glass/jar bowl/plate/dish/pan/pot/tray box/bag/suitcase/backpack gun/rifle/pistol""",
    "shirt/jacket/coat/sweater/jersey/top/blouse/dress/suit hat/cap/helmet shoe/boot/sneaker glove scarf/tie mask",
)

NOUN_CLASSES = tuple(tuple(tuple(group.split("/")) for group in listed.split()) for listed in _CLASSES)
