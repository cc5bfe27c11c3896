import asyncio

from kubeloop import Key
from kubeloop._controller.workqueue import BACKLOG, WorkQueue
from kubeloop._util.fair_share import CEILING, FairShare, NamespaceSlots


def take_all(share, namespace):
    taken = 0
    while share.allows(namespace):
        share.take(namespace)
        taken += 1
    return taken


def test_each_namespace_that_hangs_leaves_an_equal_share_for_the_next():
    share = FairShare(16)
    assert [take_all(share, name) for name in "abcde"] == [16, 8, 5, 4, 3]
    assert sum(take_all(share, str(number)) for number in range(100)) == CEILING * 16 - 36


def test_one_that_has_too_much_gets_no_more_until_it_is_down_to_its_share():
    share = FairShare(4)
    take_all(share, "a"), take_all(share, "b")
    allowed = []
    for _ in range(3):
        share.give_back("a")
        allowed.append(share.allows("a"))
    assert allowed == [False, False, True]


async def test_slots_go_past_a_namespace_that_waits_and_survive_a_cancellation():
    slots = NamespaceSlots(2)
    first, second, cancelled, last = (asyncio.create_task(slots.acquire("a")) for _ in range(4))
    await asyncio.gather(first, second)
    await slots.acquire("b")
    assert not last.done()

    cancelled.cancel()
    slots.release("b")
    slots.release("a")
    await last


async def test_namespaces_take_turns_in_the_queue_and_a_busy_one_waits_for_its_workers():
    queue = WorkQueue(share=FairShare(2))
    for namespace, count in (("a", 4), ("b", 2)):
        for number in range(count):
            queue.add(Key(namespace, str(number)))
    queue.add(Key("c", "0"), priority=BACKLOG)

    taken = [str((await queue.get()).key) for _ in range(3)]
    assert taken == ["a/0", "b/0", "c/0"]
    waiting = asyncio.create_task(queue.get())
    await asyncio.sleep(0)
    assert not waiting.done()
    queue.free(Key("b", "0"))
    assert (await waiting).key == Key("b", "1")
