from kubeloop import sole_cause


def group(*members):
    return BaseExceptionGroup("", members)


def test_a_plain_exception_is_returned_as_it_is():
    error = OSError()
    assert sole_cause(error) is error


def test_nested_exceptions_of_one_type_give_the_first():
    first = SystemExit()
    assert sole_cause(group(group(first), SystemExit())) is first


def test_different_types_stay_together_unless_the_first_is_asked_for():
    first = OSError()
    mixed = group(group(first, KeyError()), ValueError())
    assert sole_cause(mixed) is mixed
    assert sole_cause(mixed, or_first=True) is first
