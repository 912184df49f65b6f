/* Folders and what is in them. Paths start from an open folder. Unless said otherwise, these return 0 or an
 * errno value. */
#ifndef LAM_IO_TREE_H
#define LAM_IO_TREE_H

#include <stdbool.h>

typedef int lam_visitor(int folder, const char *leaf, void *user);

/* Calls `visit` for each entry of the folder at `path`, which is no link. Gives the last error that was met.
 */
int lam_tree_list(int parent, const char *path, lam_visitor *visit, void *user);

/* Opens an empty file for writing, and makes the folders on the way. Returns -1 with errno set on failure. */
int lam_tree_create(int folder, const char *path);

/* Removes a file, or a folder and all in it. Follows no link. It is no error if there is nothing. */
int lam_tree_remove(int parent, const char *leaf);

/* Whether an entry of a folder that is being replaced goes with it. A folder that does is searched in turn.
 */
typedef bool lam_obsolete_test(int folder, const char *leaf);

/* Moves all that is not obsolete from the folder at `leaf` to the same place in `heir`. Replaces nothing. */
int lam_tree_rescue(int parent, const char *leaf, lam_obsolete_test *is_obsolete, int heir);

#endif
