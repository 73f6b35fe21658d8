from benchmarks.assignment import choice_errors, grid


def test_passengers_who_choose_by_their_own_rule_are_matched_better_than_by_the_quickest_route():
    ours, quickest = choice_errors(*grid(5, seed=11), people=100, seed=11)
    assert ours < 0.05 < quickest
