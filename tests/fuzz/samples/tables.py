"""Shapes that no test spells out whole."""

SAMPLES = [
    "submitted,duration,gpus,queue,user,time_limit,priority,no_borrow\n"
    "2024-03-01 14:30:00,2h,4,vision,alice,3h,-5,yes\n",
    "submit_ms;start;end;memory_gb;cpu_milli;licence\n1;2;3;4;500;1\n",
]
