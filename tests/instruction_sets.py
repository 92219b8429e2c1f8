from jaxrl import native


def each_isa():
    extension = native.extension()
    before = extension.current_isa()
    try:
        for isa in extension.supported_isas():
            extension.set_isa(isa)
            yield isa
    finally:
        extension.set_isa(before)
