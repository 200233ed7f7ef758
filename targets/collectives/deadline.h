/* MPI's start, its end and its blocking collectives can be neither given a time-out nor abandoned.
   So a thread watches the clock beside them, and ends the process if one does not return. The
   launcher then ends the other ranks. */
#ifndef HLOCC_DEADLINE_H
#define HLOCC_DEADLINE_H

#pragma GCC visibility push(hidden)

typedef struct hlocc_deadline hlocc_deadline;

/* Null if memory or threads ran out. */
hlocc_deadline* hlocc_deadline_create(double seconds);
void hlocc_deadline_destroy(hlocc_deadline* deadline);

/* Unless it is cleared in time, prints that `device` waited at `what`, and exits with status 1.
   A negative device is one that does not know its number yet. */
void hlocc_deadline_set(hlocc_deadline* deadline, int device, const char* what);
void hlocc_deadline_clear(hlocc_deadline* deadline);

#pragma GCC visibility pop

#endif /* HLOCC_DEADLINE_H */
