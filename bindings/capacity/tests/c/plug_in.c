/* A plug-in that frees its host's block, and glibc's, and returns one of its own. */

#include <stdlib.h>
#include <string.h>

char *swap(char *block) {
    free(block);
    free(strdup("glibc's"));
    return strcpy(realloc(malloc(1), 100), "theirs");
}
