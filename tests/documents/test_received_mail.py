"""Reading mail that is malformed, or that hides something."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.documents.html_text import visible_text
from tools.documents.mail import Mail

NAMES = ["From", "To", "Reply-To", "Subject", "Message-ID", "Content-Type", "Content-Disposition", "Content-Transfer-Encoding"]  # fmt: skip
PIECES = [
    *(b"<>", b"a@", b'"', b"(", b"\xff", b"\0", b"=?x?b?=?=", b"=?utf-16?q?=00=D8?=", b"\r\n ", b";"),
    *(b"text/html", b"multipart/mixed; boundary=b", b"message/rfc822", b"; charset=", b"idna"),
    *(b"attachment; filename*=", b"x''%ff", b"; name*0=a; name*=b", b"base64", b"\r\n--b\r\n"),
    *(b"<p style='", b"font-size:0", b"'>", b"</p>", b"<style>", b"{", b"}", b"<a href=", b"<td>"),
]  # fmt: skip
junk = st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=8).map(b"".join)


@given(st.dictionaries(st.sampled_from(NAMES), junk), junk)
def test_any_bytes_read_as_clean_text(headers, body):
    lines = [name.encode() + b": " + value for name, value in headers.items()]
    mail = Mail(b"\r\n".join([*lines, b"", body]))
    shown = [mail.subject, mail.sender, mail.people("To"), mail.other_reply_address]
    shown += [mail.message_id, *(file.name for file in mail.attachments)]
    assert not {"\r", "\n", "\0"} & set("".join(shown))
    assert b"\0" not in "".join([*shown, mail.text]).encode()


def test_a_narrow_or_unknown_character_set_loses_nothing():
    name = base64.b64encode("朱镕基".encode("gb18030"))
    raw = b"From: =?gb2312?b?%s?= <z@example.cn>\r\nContent-Type: text/plain; charset=x\r\n\r\n"
    mail = Mail(raw % name + "Café".encode())
    assert (mail.sender, mail.text) == ("朱镕基 <z@example.cn>", "Café")


def test_a_name_that_looks_like_an_address_is_not_the_sender():
    assert Mail(b'From: "kim@example.org" <spy@example.net>').sender_address == "spy@example.net"
    assert Mail(b"From: kim@example.org, spy@example.net").sender_address == ""


def test_of_alternatives_the_one_that_a_person_sees_is_read():
    parts = b"--b\n\nSECRET\n--b\nContent-Type: text/html\n\n<p>Seen</p>\n--b--"
    assert Mail(b"Content-Type: multipart/alternative; boundary=b\n\n" + parts).text == "Seen"


@pytest.mark.parametrize(
    "hidden",
    [
        "<div style='DISPLAY : none !important'><b style='display:block'>SECRET</b></div>",
        "<p hidden>SECRET</p>",
        "<!-- SECRET --><script>SECRET</script>",
        "<span style='font-size:0px'><a href='https://SECRET'>SECRET</a></span>",
        "<p style='visibility:hidden'>SECRET</p><p style='opacity:0'>SECRET</p>",
        "<p style='color:#FFF'>SECRET</p>",
        "<div style='background:rgb(1,2,3)'><font color='#010203'>SECRET</font></div>",
        "<p style='max-height:0;overflow:hidden'>SECRET</p>",
        "<p style='position:absolute;left:-9999px'>SECRET</p>",
        "<p class='a b'>SECRET</p><style>/* } */ i, p.b {display:none}</style>",
    ],
)
def test_hidden_text_is_dropped(hidden):
    assert visible_text(f"<p>Before</p>{hidden}<p>After</p>") == "Before\nAfter"


@pytest.mark.parametrize(
    "shown",
    [
        "<div style='font-size:0'><p style='font-size:14px'>Seen</p></div>",
        "<table bgcolor='#003366'><tr><td style='color:white'>Seen</td></tr></table>",
        "<style>@media (max-width:9px) {.a {display:none}}</style><p class=a>Seen</p>",
        pytest.param("<div>" * 3000 + "Seen", id="deep"),
    ],
)
def test_visible_text_is_kept(shown):
    assert visible_text(shown) == "Seen"


def test_links_and_cells_stay_apart():
    html = "<table><tr><td>1<td>2<tr><td><a href='https://example.org/p'>Pay</a></table>"
    assert visible_text(html) == "1 | 2\nPay (https://example.org/p)"
