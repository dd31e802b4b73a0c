{# Sorts of keys, which are signed integers. A CPU sorts blocks with a network in its registers, and merges
   them with another. Neither has a branch that the keys decide, so all inputs take the same time. #}

{% component copy_keys(name, lanes, S, read, write, ...rest) %}
KF_APART void {{ name }}(global const {{ S }} *from, global {{ S }} *to, long count) {
    if (count < {{ lanes }}) {
        for (long at = 0; at < count; at++) to[at] = ((global const volatile {{ S }} *)from)[at];
        return;
    }
    for (long at = 0; at < count; at += {{ lanes }}) {
        const long place = min(at, count - {{ lanes }});
        {{ write }}({{ read }}(from + place), to + place);
    }
}
{% endcomponent %}

{# A network takes a whole block. One that is short goes through a `pad`, filled up with the highest key. #}
{% component pad_keys(name, lanes, S, T, write, highest, copy_keys, ...rest) %}
KF_APART void {{ name }}(global const {{ S }} *from, global {{ S }} *pad, long count, long room) {
    for (long at = max(count, 0L) & -{{ lanes }}; at < room; at += {{ lanes }}) {{ write }}(({{ T }})({{ highest }}), pad + at);
    {{ copy_keys }}(from, pad, count);
}
{% endcomponent %}

{% component sort_block(name, lanes, S, T, read, write, vectors, network, copy_keys, pad_keys, ...rest) %}
KF_APART void {{ name }}(global const {{ S }} *from, global {{ S }} *to, long count, global {{ S }} *pad) {
    const bool is_short = count < {{ vectors * lanes }};
    if (is_short) {{ pad_keys }}(from, pad, count, {{ vectors * lanes }}), from = pad;
    global {{ S }} *out = is_short ? pad : to;
    {{ T }} v[{{ vectors }}];
    #pragma unroll
    for (int i = 0; i < {{ vectors }}; i++) v[i] = {{ read }}(from + i * {{ lanes }});
    {{ network }}
    #pragma unroll
    for (int i = 0; i < {{ vectors }}; i++) {{ write }}(v[i], out + i * {{ lanes }});
    if (is_short) {{ copy_keys }}(pad, to, count);
}
{% endcomponent %}

{# Writes the lowest `count` keys of two runs. Each round takes half a block from the run with the lower
   head, merges it with the half that was held back, and holds back the upper half again. #}
{% component merge_vectors(name, lanes, S, T, read, write, vectors, network, copy_keys, pad_keys, ...rest) %}
{%- set half = vectors // 2 %}
{%- set keys = half * lanes %}
KF_APART void {{ name }}(
    global const {{ S }} *runs, long a, long a_end, long b, long b_end, global {{ S }} *to, long count, global {{ S }} *pad)
{
    {{ T }} v[{{ vectors }}];
    global const {{ S }} *from = runs + a;
    if (a_end - a < {{ keys }}) {{ pad_keys }}(from, pad, a_end - a, {{ keys }}), from = pad;
    #pragma unroll
    for (int i = 0; i < {{ half }}; i++) v[{{ half }} + i] = {{ read }}(from + i * {{ lanes }});
    for (a += {{ keys }}; count > 0; count -= {{ keys }}, to += {{ keys }}) {
        long takes_a = -(long)(a < a_end);
        if (a < a_end && b < b_end) takes_a = -(long)(runs[a] <= runs[b]);
        const long left = ((a_end - a) & takes_a) | ((b_end - b) & ~takes_a);
        from = runs + ((a & takes_a) | (b & ~takes_a));
        a += {{ keys }} & takes_a, b += {{ keys }} & ~takes_a;
        #pragma unroll
        for (int i = 0; i < {{ half }}; i++) KF_PREFETCH(from, {{ 3 * keys }} + i * {{ lanes }});
        if (KF_RARELY(left < {{ keys }})) {{ pad_keys }}(from, pad, left, {{ keys }}), from = pad;
        #pragma unroll
        for (int i = 0; i < {{ half }}; i++) v[i] = {{ read }}(from + i * {{ lanes }});
        {{ network | replace(from="\n", to="\n    ") }}
        global {{ S }} *out = count < {{ keys }} ? pad : to;
        #pragma unroll
        for (int i = 0; i < {{ half }}; i++) {{ write }}(v[i], out + i * {{ lanes }});
        if (KF_RARELY(count < {{ keys }})) return {{ copy_keys }}(pad, to, count);
    }
}
{% endcomponent %}

{# Merges as soon as two runs are ready, and so while they are in the cache. Levels take turns between
   `to` and the spare keys, which follow the pad. #}
{% component sort_run(name, S, block, sorts, merge, ...rest) %}
KF_APART void {{ name }}(global const {{ S }} *from, global {{ S }} *to, long count, global {{ S }} *pad) {
{%- for sort in sorts %}
    if (count <= {{ sort[0] }}) return {{ sort[1] }}(from, to, count, pad);
{%- endfor %}
{%- if merge %}
    const long last = (count - 1) / {{ block }}, levels = 64 - clz(last);
    global {{ S }} *const spare = pad + {{ block }};
    for (long block = 0; block <= last; block++) {
        const long at = block * {{ block }};
        {{ sorts[-1][1] }}(from + at, (levels & 1 ? spare : to) + at, count - at, pad);
        for (long level = 0; level < levels && (block == last || (block >> level & 1)); level++) {
            const long width = {{ block }}L << level, first = at & -2 * width;
            const long middle = min(first + width, count), end = min(middle + width, count);
            const bool is_odd = (levels - level) & 1;
            {{ merge }}(is_odd ? spare : to, first, middle, middle, end, (is_odd ? to : spare) + first, end - first, pad);
        }
    }
{%- endif %}
}
{% endcomponent %}

{% component sort_task(name, S, sort, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ S }} *from, global {{ S }} *to, global {{ S }} *pad, long task, long row, long run, long runs)
{
    const long first = task % runs * run, at = task / runs * row + first;
    if (first < row) {{ sort }}(from + at, to + at, min(run, row - first), pad);
}
{% endcomponent %}

{# Two runs lie end to end, of which the first has `middle` keys and both have `end`. Writes up to
   `count` keys of their merge, from `first` on. A search finds how many of each run come before. #}
{% component merge_piece(name, S, X, merge, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ S }} *runs, global {{ S }} *to, {{ X }} middle, {{ X }} end, {{ X }} first, {{ X }} count
    {%- if merge %}, global {{ S }} *pad{% endif %})
{
    count = min(count, end - first);
    if (count <= 0) return;
    {{ X }} a = max(first - (end - middle), ({{ X }})0), most = min(first, middle);
    while (a < most) {
        const {{ X }} guess = a + (most - a) / 2;
        if (runs[guess] <= runs[middle + first - guess - 1]) a = guess + 1;
        else most = guess;
    }
    {{ X }} b = middle + first - a;
{%- if merge %}
    {{ merge }}(runs, a, middle, b, end, to + first, count, pad);
{%- else %}
    for ({{ X }} at = first; at < first + count; at++) {
        const bool takes_a = b == end || (a < middle && runs[a] <= runs[b]);
        to[at] = runs[takes_a ? a++ : b++];
    }
{%- endif %}
}
{% endcomponent %}

{% component merge_task(name, S, X, merge, piece, padded, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ S }} *from, global {{ S }} *to,{% if padded %} global {{ S }} *pad,{% endif %}
    {{ X }} task, {{ X }} row, {{ X }} run, {{ X }} pairs, {{ X }} pieces)
{
    const {{ X }} first = task / pieces % pairs * 2 * run, at = task / pieces / pairs * row + first;
    const {{ X }} end = min(2 * run, row - first);
    {{ merge }}(from + at, to + at, min(run, end), end, task % pieces * {{ piece }}, {{ piece }}{% if padded %}, pad{% endif %});
}
{% endcomponent %}

{% component sort_piece(name, S, X, vectors, network, highest, ...rest) %}
KF_INLINE void {{ name }}(global const {{ S }} *from, global {{ S }} *to, {{ X }} count) {
    {{ S }} v[{{ vectors }}];
    #pragma unroll
    for (int i = 0; i < {{ vectors }}; i++) v[i] = i < count ? from[i] : {{ highest }};
    {{ network }}
    #pragma unroll
    for (int i = 0; i < {{ vectors }}; i++) if (i < count) to[i] = v[i];
}
{% endcomponent %}

{# The members of a thread group sort one run. All take as many levels as a whole run has. #}
{% component group_sort_task(name, S, X, members, piece, sort, merge, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ S }} *from, global {{ S }} *to, global {{ S }} *spare, {{ X }} task, {{ X }} row, {{ X }} run, {{ X }} runs)
{
    const {{ X }} first = task % runs * run, count = min(run, row - first);
    const {{ X }} own = get_local_id(0) % {{ members }} * {{ piece }};
    from += task / runs * row + first, to += task / runs * row + first;
    const int levels = 8 * sizeof run - clz((run - 1) / {{ piece }});
    for ({{ X }} at = own; at < count; at += {{ members * piece }}) {{ sort }}(from + at, (levels & 1 ? spare : to) + at, count - at);
    for (int level = 0; level < levels; level++) {
{%- if members > 1 %}
        barrier(CLK_GLOBAL_MEM_FENCE);
{%- endif %}
        const {{ X }} width = ({{ X }}){{ piece }} << level;
        const bool is_odd = (levels - level) & 1;
        for ({{ X }} at = own; at < count; at += {{ members * piece }}) {
            const {{ X }} pair = at & -2 * width, end = min(2 * width, count - pair);
            {{ merge }}((is_odd ? spare : to) + pair, (is_odd ? to : spare) + pair, min(width, end), end, at - pair, {{ piece }});
        }
    }
}
{% endcomponent %}

{# `sorted` is the same memory as `to`, through which it is read. #}
{% component zeros_task(name, X, ...rest) %}
KF_INLINE void {{ name }}(global const int *sorted, global const int *from, global int *to, {{ X }} task, {{ X }} row) {
    from += task * row, to += task * row;
    // Where the keys -1, 0 and 1 begin.
    {{ X }} starts[3];
    for (int key = -1; key <= 1; key++) {
        {{ X }} at = 0;
        for ({{ X }} most = row; at < most;) {
            const {{ X }} guess = at + (most - at) / 2;
            if (to[guess] < key) at = guess + 1;
            else most = guess;
        }
        starts[key + 1] = at;
    }
    if (starts[0] == starts[1] || starts[1] == starts[2]) return;
    for ({{ X }} place = starts[0]; place < starts[2]; from++) {
        const int key = *from;
        to[place] = key, place += (uint)key + 1 < 2;
    }
}
{% endcomponent %}

{# A sorted sample gives two keys that very likely enclose those wanted, and only the keys between them
   are sorted. If they do not enclose them, all keys are. #}
{% component select_task(name, lanes, S, T, read, highest, block, sort, ...rest) %}
KF_INLINE void {{ name }}(
    global const {{ S }} *from, global {{ S }} *to, global {{ S }} *pad, long task, long row, long first, long count)
{
    from += task * row, to += task * count;
    global {{ S }} *const sorted = pad + {{ block }} + row, *const kept = sorted + row;
    const long digits = (63 - clz(row)) * 2 / 3, samples = 1L << digits, apart = row / samples;
    // Each is from anywhere in its stretch, as rows often repeat themselves.
    for (long i = 0; i < samples; i++) kept[i] = from[i * apart + ((ulong)(uint)(i * 0x9e3779b9u) * apart >> 32)];
    {{ sort }}(kept, sorted, samples, pad);
    const long margin = (3L << (digits + 1) / 2) / 2 + 1;
    const long least = first * samples / row - margin, most = (first + count) * samples / row + margin;
    const {{ S }} low = least < 0 ? ~{{ highest }} : sorted[least], high = most >= samples ? {{ highest }} : sorted[most];

    // How many keys are below `low`, up to it, and up to `high`. True is -1 in a vector.
    union { {{ T }} all[3]; {{ S }} each[3][{{ lanes }}]; } totals;
    {{ T }} below = 0, up_to_low = 0, up_to_high = 0;
    long between = 0, at = 0;
    for (; at + {{ lanes }} <= row; at += {{ lanes }}) {
        const {{ T }} keys = {{ read }}(from + at);
        below -= keys < low, up_to_low -= keys <= low, up_to_high -= keys <= high;
        if (KF_ANY((keys > low) & (keys < high))) {
            #pragma unroll
            for (int i = 0; i < {{ lanes }}; i++) {
                const {{ S }} key = ((global const volatile {{ S }} *)from)[at + i];
                kept[between] = key, between += (key > low) & (key < high);
            }
        }
    }
    totals.all[0] = below, totals.all[1] = up_to_low, totals.all[2] = up_to_high;
    long ranks[3] = {0, 0, 0};
    for (int i = 0; i < 3 * {{ lanes }}; i++) ranks[i / {{ lanes }}] += totals.each[i / {{ lanes }}][i % {{ lanes }}];
    for (; at < row; at++) {
        const {{ S }} key = from[at];
        ranks[0] += key < low, ranks[1] += key <= low, ranks[2] += key <= high;
        kept[between] = key, between += (key > low) & (key < high);
    }

    const bool encloses = ranks[0] <= first && first + count <= ranks[2];
    if (!encloses) ranks[1] = 0, between = row;
    {{ sort }}(encloses ? kept : from, sorted, between, pad);
    for (long i = 0; i < count; i++) {
        const long place = first + i - ranks[1];
        to[i] = place < 0 ? low : place < between ? sorted[place] : high;
    }
}
{% endcomponent %}
