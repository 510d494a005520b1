#include "report/output/draft.h"

bool draft_open(struct draft *draft, struct catalog *catalog)
{
    *draft = (struct draft){.catalog = catalog};
    draft->stream = open_memstream(&draft->text, &draft->size);
    return draft->stream;
}

char *draft_close(struct draft *draft)
{
    bool failed = !draft->stream || ferror(draft->stream);
    failed |= draft->stream && fclose(draft->stream);
    if (!failed && draft->text)
        return draft->text;
    draft->catalog->failed = true;
    free(draft->text);
    return NULL;
}

uint32_t draft_to_text(struct draft *draft)
{
    char *text = draft_close(draft);
    uint32_t number = catalog_add_text(draft->catalog, text);
    free(text);
    return number;
}
