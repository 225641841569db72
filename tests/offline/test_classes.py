from dataclasses import replace

import numpy as np

from tests.offline.test_refine import BYSTANDER, FRAMES, broken, ids_of, table, walker
from trackline import refine

CAR, TRUCK, PERSON = 2, 7, 0


def test_a_car_that_flickers_to_truck_is_joined_with_its_part_that_is_mostly_truck():
    given = broken(noise=1)
    flicker = given.frame % 4 == 0
    classes = np.where(given.id == 9, PERSON, np.where((given.id == 1) ^ flicker, CAR, TRUCK))
    result = refine(replace(given, class_id=classes))
    assert len(ids_of(result, given, given.id != 9)) == 1
    assert (result.class_id[result.row >= 0] == classes[result.row[result.row >= 0]]).all()


def test_a_car_does_not_inherit_the_id_of_a_person_even_where_cars_flicker():
    given = broken(noise=1)
    classes = np.where(given.id == 1, PERSON, np.where(given.frame % 4 == 0, TRUCK, CAR))
    assert len(ids_of(refine(replace(given, class_id=classes)), given, given.id != 9)) == 2


def test_classes_undo_a_swap_that_the_boxes_cannot_tell():
    """Two meet, are hidden for a moment, and turn back. The tracker takes them to have passed each other."""
    seen = FRAMES[np.abs(FRAMES - 60) > 4]
    given = table(walker(1, seen, velocity=(1, 0)), walker(2, seen, (220, 100), (-1, 0)), BYSTANDER, noise=1)
    first = given.id == 1 + (given.frame > 60)
    result = refine(replace(given, class_id=np.where(first, CAR, PERSON)))
    assert not ids_of(result, given, first) & ids_of(result, given, ~first)
