import signal
import time

import pytest
import sqlalchemy

from transferlab.host import interrupts


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_the_end_of_a_query(number):
    engine, rows = sqlalchemy.create_engine("sqlite://"), []
    with engine.connect() as connection, pytest.raises(KeyboardInterrupt), interrupts.handled():

        @sqlalchemy.event.listens_for(connection, "after_cursor_execute")
        def in_the_middle(*_):
            signal.raise_signal(number)
            rows.append("went on")

        connection.execute(sqlalchemy.text("SELECT 1"))
        for _ in range(1000):
            time.sleep(0.01)
    assert rows == ["went on"]
