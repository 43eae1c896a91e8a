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
        "<style>@media screen {div > p {display:none}}</style><div><p>SECRET</p></div>",
        "<style>.a {display:none!important}</style><p class=a style='display:block'>SECRET</p>",
        "<p style='color:#fefefe'>SECRET</p><p style='font:0/0 a'>SECRET</p>",
        "<img alt=SECRET width=1 height=1><img alt=SECRET hidden>",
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
        "<style>.b td {background:navy}</style><table class=b><tr><td style='color:#fff'>Seen",
        "<style>#a {display:block} .a {display:none}</style><p id=a class=a>Seen</p>",
        "<style>p {display:none} @media (max-width:600px) {p {display:block}}</style><p>Seen",
        "<p style='color:#fff;background:#fff url(a.png)'>Seen</p>",
        "<div style='font-size:0'><p style='font:bold 14px Arial'>Seen</p></div>",
        "<style>:lang() {color:red}</style><p style='color:color();background:color()'>Seen",
        "<html><body></body></html>Seen",
        pytest.param("<div>" * 3000 + "Seen", id="deep"),
    ],
)
def test_visible_text_is_kept(shown):
    assert visible_text(shown) == "Seen"


def test_elements_with_the_same_style_are_judged_each_in_its_place():
    white = "<p style='color:#fff'{}>{}</p>"
    html = "<style>.dark {background:navy}</style>" + "".join(
        [
            white.format(" class=dark", "By a rule"),
            white.format("", "SECRET"),
            white.format(" bgcolor=navy", "By an attribute"),
            f"<div class=dark>{white.format('', 'By its parent')}</div>",
            f"<div>{white.format('', 'SECRET')}</div>",
            "<template style='color:#fff' class=dark>SECRET</template>",
        ]
    )
    assert visible_text(html) == "By a rule\nBy an attribute\nBy its parent"


def test_links_and_cells_stay_apart():
    html = "<table><tr><td>1<td>2<tr><td><a href='https://example.org/p'>Pay</a></table>"
    assert visible_text(html) == "1 | 2\nPay (https://example.org/p)"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<blockquote>A<br>B<blockquote>C</blockquote></blockquote>D", "> A\n> B\n> > C\nD"),
        ("On <s>Monday <b>night</b> </s>Friday", "On ~~Monday night~~ Friday"),
        ("<div style='text-decoration:line-through'>A<p>B</p></div>", "~~A~~\n~~B~~"),
        ("<ol start=4><li>A<ol type=a><li>B<li>C</ol><li><p>D</ol>", "4. A\n   a. B\n   b. C\n5. D"),
        ("<ol type=I><li value=9>A<li hidden>B<li>C</ol><ul><li>D</ul>", "IX. A\nX. C\n- D"),
        ("<ol reversed><li>A<li>B</ol>", "2. A\n1. B"),
        ("<img alt='Closed today'>", "[Picture: Closed today]"),
    ],
)  # fmt: skip
def test_html_keeps_its_meaning(html, text):
    assert visible_text(html) == text


@pytest.mark.parametrize(
    ("html", "is_added"),
    [(b"<img src=a>", True), (b"<img src=a width=600>Our address", True), (b"<img src=a>Hi", False)],
)  # fmt: skip
def test_only_a_mail_of_pictures_gets_its_plain_part(html, is_added):
    parts = b"--b\n\nClosed\n--b\nContent-Type: text/html\n\n%s\n--b--" % html
    text = Mail(b"Content-Type: multipart/alternative; boundary=b\n\n" + parts).text
    assert ("Closed" in text) == is_added


@pytest.mark.parametrize(
    ("label", "content", "text"),
    [
        (b"iso-8859-8-i", "שלום".encode("iso8859_8"), "שלום"),
        (b"windows-874", "สวัสดี".encode("cp874"), "สวัสดี"),
        (b"Shift_JIS", "①見積".encode("cp932"), "①見積"),
        (b"euc-jp", b"\xad\xa1" + "見積".encode("euc_jp"), "①見積"),
        (b"iso-2022-jp", b"\x1b$B-!8+@Q\x1b(B", "①見積"),
    ],
)
def test_a_body_and_its_bare_headers_are_read_by_the_label(label, content, text):
    raw = b"Subject: %s\nFrom: %s <a@example.org>\nContent-Type: text/plain; charset=%s\n\n%s"
    mail = Mail(raw % (content, content, label, content))
    assert (mail.subject, mail.sender, mail.text) == (text, f"{text} <a@example.org>", text)
