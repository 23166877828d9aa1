"""Videos as the visual metrics see them: checked inputs, frame sampling and decoding.

``check_videos(videos, ids, count)`` turns a metric's ``videos=`` into one object a sample, without decoding:

- a ``Clip``, which has pixels. ``clip.key`` identifies its content for caches (add ``str(sampling)`` and the model),
  and ``clip.chunks(sampling)`` streams its sampled frames as uint8 ``[t, 3, H, W]``, at least one in all.
  Chunks lie on the device of the caller's frames, or else on the host. They are bounded in frames and bytes, and
  those of one clip may differ in height and width.
- ``Embeddings``, whose ``values`` are float ``[T, D]``: finite, not normalised, not sampled.
- a ``VideoError``, returned and not raised, where the file or id is missing. A metric raises it, or skips and counts.

Mistakes of the caller, such as float pixels, raise ``TypeError`` or ``ValueError`` and name the sample. Damage shows
only in decoding, so ``chunks`` may raise ``VideoError``, even after some frames: discard those.

``Sampling`` says which frames are taken, and ``str(sampling)`` is its form in signatures. ``prefetch`` decodes on
threads while the consumer works::

    with prefetch(clips, Sampling(num_frames=10)) as decoded:
        for clip, chunks in decoded:
            try:
                features = [encode(chunk) for chunk in chunks]
            except VideoError:
                ...  # the other clips still come

Decoders and Pillow are imported when first needed, and no file stays open between calls.
"""
