"""Kills the real process at random while people and programs use it, and while its servers fail.

`trial.py` runs the rounds, and `cast.py` lists who takes part. Each actor makes orders, such as
`mail17`, which the scripted model obeys, and checks in the end what came of them. An order's name
is used once and belongs to one actor, so it is also a secret that nobody else may be shown.

The seed fixes the choices. The moments at which they land are the machine's.
"""
