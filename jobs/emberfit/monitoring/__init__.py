"""Live error: logged predictions beside true values, and beside what training promised."""
