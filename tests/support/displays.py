"""A page on each kind of display."""

from tests.support.browser import DESKTOP, PHONE


async def check_everywhere(tab):
    """The page as it stands fits and has no barriers: at both widths, and in both schemes."""
    for size, scheme in [(PHONE, "dark"), (DESKTOP, "light")]:
        await tab.page.set_viewport_size(size)
        await tab.page.emulate_media(color_scheme=scheme)
        assert not await tab.overflows(), size
        assert await tab.barriers() == [], (size, scheme)
