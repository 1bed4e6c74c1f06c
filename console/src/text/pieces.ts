// Cuts Markdown into pieces that can each be parsed alone, so that a delta redraws only the last.
// Where a cut falls depends only on the text, so a reload shows what the stream showed.

/** A piece this long ends at the next gap between blocks. */
const SHORTEST = 1000;
/** A piece this long ends at the next line, even inside a block; a line this long is cut too. */
const LONGEST = 8000;

const FENCE = /^( *(?:[-+*] +|\d{1,9}[.)] +)?)(`{3,}(?=[^`]*$)|~{3,})/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+\r?\n$/;
const LIST_ITEM = /^([-+*]|\d{1,9}[.)]) /;

export class Pieces {
  readonly #settled: string[] = [];
  /** The lines of the piece that is still growing. */
  #open = '';
  #read = 0;
  #lastLine = '';
  #fence: { marker: string; opening: string } | undefined;
  #tableHead = '';

  /** `text` must begin with the text of the call before. Only what was added is read. */
  of(text: string): string[] {
    for (let line; (line = nextLine(text, this.#read)); this.#read += line.length) this.#add(line);
    return [...this.#settled, this.#open + text.slice(this.#read)];
  }

  #add(line: string): void {
    const beginsBlock = !this.#lastLine.trim() && /^\S/.test(line) && !LIST_ITEM.test(line);
    if (this.#open.length >= (beginsBlock && !this.#fence ? SHORTEST : LONGEST)) {
      this.#settled.push(this.#open);
      // A block that goes on is opened again.
      const head = this.#fence?.opening ?? this.#tableHead;
      this.#open = head.length < SHORTEST ? head : '';
    }
    this.#open += line;

    const [, indent = '', marker = ''] = FENCE.exec(line) ?? [];
    if (this.#fence) {
      if (marker.startsWith(this.#fence.marker) && line.trim() === marker) this.#fence = undefined;
    } else if (marker) {
      this.#fence = { marker, opening: line.slice(indent.length) };
    } else if (!line.trim()) {
      this.#tableHead = '';
    } else if (!this.#tableHead && TABLE_RULE.test(line)) {
      this.#tableHead = this.#lastLine + line;
    }
    this.#lastLine = line;
  }
}

/** A whole line, or the start of one that is too long, or nothing while it may still grow. */
function nextLine(text: string, from: number): string {
  const ahead = text.slice(from, from + LONGEST);
  const end = ahead.indexOf('\n') + 1;
  if (end > 0 || ahead.length < LONGEST) return ahead.slice(0, end);
  const space = ahead.lastIndexOf(' ') + 1;
  return space > 0 ? ahead.slice(0, space) : ahead.replace(/[\ud800-\udbff]$/, '');
}
