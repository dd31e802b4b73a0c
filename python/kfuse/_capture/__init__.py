"""Keeps a trace true to what its function captures: attributes, closures and globals.

A `Survey` lists all that the function can reach, and gives a quick test that a later call reaches
the like. A number or an array among that is either *fixed*, so that the trace serves only its
value, or *free*, an input like an argument. A *dry run* gets at the free ones in copies of the
objects that hold them, and the user's own objects are never altered for it.

Where the survey finds something whose state it cannot read, such as a random generator, or the
function turns out to write, no trace is kept and the function has a *live run* at each call.

Either run may give the function *guises* for NumPy and for its ordinary arrays, so that those can
take traced values and be indexed by them.

    nodes, bytecode, library  <-  reader  <-  survey  <-  copies, writes, blame, substitutes
        <-  swaps  <-  runs, guised_run  <-  dry_run, live_run  <-  traces
"""
