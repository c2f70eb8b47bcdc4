"""Which of AudioSet's classes are kinds of which, after its ontology (Gemmeke et al., 2017; CC BY-SA 4.0).

Its list of classes goes depth first, so a class's kinds follow it, up to a last one.
"""

from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array

# Each class with its last kind. A later pair lies within an earlier one, or after it.
_LAST_KINDS = {
    "Speech": "Speech synthesizer",
    "Shout": "Children shouting",
    "Laughter": "Chuckle, chortle",
    "Crying, sobbing": "Whimper",
    "Singing": "Rapping",
    "Breathing": "Snort",
    "Cough": "Throat clearing",
    "Hands": "Clapping",
    "Heart sounds, heartbeat": "Heart murmur",
    "Animal": "Whale vocalization",
    "Domestic animals, pets": "Caterwaul",
    "Dog": "Whimper (dog)",
    "Cat": "Caterwaul",
    "Livestock, farm animals, working animals": "Honk",
    "Horse": "Neigh, whinny",
    "Cattle, bovinae": "Cowbell",
    "Pig": "Oink",
    "Goat": "Bleat",
    "Fowl": "Honk",
    "Chicken, rooster": "Crowing, cock-a-doodle-doo",
    "Turkey": "Gobble",
    "Duck": "Quack",
    "Goose": "Honk",
    "Wild animals": "Whale vocalization",
    "Roaring cats (lions, tigers)": "Roar",
    "Bird": "Bird flight, flapping wings",
    "Bird vocalization, bird call, bird song": "Squawk",
    "Pigeon, dove": "Coo",
    "Crow": "Caw",
    "Owl": "Hoot",
    "Rodents, rats, mice": "Patter",
    "Insect": "Bee, wasp, etc.",
    "Frog": "Croak",
    "Snake": "Rattle",
    "Music": "Scary music",
    "Musical instrument": "Scratching (performance technique)",
    "Plucked string instrument": "Ukulele",
    "Guitar": "Strum",
    "Keyboard (musical)": "Harpsichord",
    "Percussion": "Steelpan",
    "Brass instrument": "Trombone",
    "Bowed string instrument": "Double bass",
    "Wind instrument, woodwind instrument": "Clarinet",
    "Bell": "Change ringing (campanology)",
    "Wind": "Wind noise (microphone)",
    "Thunderstorm": "Thunder",
    "Water": "Gurgling",
    "Rain": "Rain on surface",
    "Ocean": "Waves, surf",
    "Fire": "Crackle",
    "Vehicle": "Skateboard",
    "Boat, Water vehicle": "Ship",
    "Motor vehicle (road)": "Traffic noise, roadway noise",
    "Car": "Race car, auto racing",
    "Vehicle horn, car horn, honking": "Toot",
    "Truck": "Ice cream truck, ice cream van",
    "Emergency vehicle": "Fire engine, fire truck (siren)",
    "Rail transport": "Subway, metro, underground",
    "Train": "Train horn",
    "Aircraft": "Fixed-wing aircraft, airplane",
    "Aircraft engine": "Propeller, airscrew",
    "Engine": "Accelerating, revving, vroom",
    "Light engine (high frequency)": "Chainsaw",
    "Door": "Squeak",
    "Doorbell": "Ding-dong",
    "Toothbrush": "Electric toothbrush",
    "Typing": "Computer keyboard",
    "Alarm": "Steam whistle",
    "Telephone": "Busy signal",
    "Siren": "Civil defense siren",
    "Whistle": "Steam whistle",
    "Mechanisms": "Single-lens reflex camera",
    "Clock": "Tick-tock",
    "Camera": "Single-lens reflex camera",
    "Tools": "Drill",
    "Power tool": "Drill",
    "Explosion": "Boom",
    "Gunshot, gunfire": "Cap gun",
    "Fireworks": "Firecracker",
    "Wood": "Crack",
    "Glass": "Shatter",
    "Liquid": "Boiling",
    "Splash, splatter": "Slosh",
    "Pour": "Gush",
    "Thump, thud": "Thunk",
    "Noise": "Vibration",
}
# The ontology has these beside the class that they nearly always sound with.
_OTHER_PARENTS = {"Canidae, dogs, wolves": "Dog"}
# These hold sources that may sound at once, and so each of their kinds is a sound of its own.
_CATEGORIES = (
    *("Animal", "Domestic animals, pets", "Livestock, farm animals, working animals", "Fowl", "Wild animals"),
    *("Hands", "Water", "Vehicle", "Motor vehicle (road)", "Engine", "Light engine (high frequency)"),
    *("Alarm", "Mechanisms", "Tools", "Explosion", "Liquid"),
)
# These describe a whole recording, and are no events.
_SETTINGS = (
    *("Silence", "Sound effect", "Field recording", "Reverberation", "Echo", "Inside, small room"),
    *("Inside, large room or hall", "Inside, public space", "Outside, urban or manmade", "Outside, rural or natural"),
)


def parents_of(names: Sequence[str]) -> Array:
    """Give the index of the class that each is a kind of, or -1. Names that are not AudioSet's have none."""
    index_of = {name: index for index, name in enumerate(names)}
    parents = np.full(len(names), -1)
    for name, last in _LAST_KINDS.items():
        if name in index_of and last in index_of:
            parents[index_of[name] + 1 : index_of[last] + 1] = index_of[name]
    for name, parent in _OTHER_PARENTS.items():
        if name in index_of and parent in index_of:
            parents[index_of[name]] = index_of[parent]
    return parents


def are_categories(names: Sequence[str]) -> Array:
    return np.isin(names, _CATEGORIES)


def are_settings(names: Sequence[str]) -> Array:
    return np.isin(names, _SETTINGS)
