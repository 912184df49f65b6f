/* `lamella --complete WORD...`, which the scripts in share/completions call. */
#ifndef LAM_CLI_COMPLETE_H
#define LAM_CLI_COMPLETE_H

/* Prints what the last word, which may be empty, can become: a line for each, with a tab and a description
 * where there is one. The one line ":files" leaves it to the shell. As in argv, words[0] is passed over.
 * Returns the exit status. */
int complete(int count, char **words);

#endif
