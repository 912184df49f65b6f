/* Letters over Open MPI, which is loaded at run time. One thread makes all calls, and only opening and
 * closing ever wait for another rank. */
#ifndef LAM_RANKS_WIRE_H
#define LAM_RANKS_WIRE_H

#include <stdbool.h>

#include "ranks/letter.h"

typedef struct lam_wire lam_wire;

/* Starts MPI, unless the program has. A failure gives the bare reason and its cure. */
lam_status lam_wire_open(lam_wire **out, int *rank, int *size, lam_error *err);

/* Ends MPI, if it was started here. */
void lam_wire_close(lam_wire *wire);

/* Letters are received only in the conversation that they were sent in. All ranks start in the same one. */
void lam_wire_next_conversation(lam_wire *wire);

/* Holds the letter until it has gone. */
lam_status lam_wire_send(lam_wire *wire, int to, lam_letter *letter, lam_error *err);

/* Moves all traffic on, and gives a letter if one has come. */
lam_status lam_wire_receive(lam_wire *wire, int *from, lam_letter **letter, lam_error *err);

bool lam_wire_is_sending(const lam_wire *wire);

#endif
