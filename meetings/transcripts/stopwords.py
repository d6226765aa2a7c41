"""Filler words and function words by language, and language detection based on them."""

from collections.abc import Mapping

from meetings.transcripts.tokenization import fold_word


def _parse_word_list(text: str) -> frozenset[str]:
    return frozenset(map(fold_word, text.split()))


# Hesitations, acknowledgements and greetings. None is a content word in another listed language.
FILLER_WORDS = _parse_word_list("""
    ah aha ahh alright anyway aw blah bye cool eh em er erm gosh ha haha hello hey hi hm hmm hmmm huh kay
    mhm mm mmm nah nope oh ok okay ooh oops sorry thank thanks uh uhh uhm um umm whoa wow yeah yep yes yup
    äh ähm ach hallo danke naja tja tschüss euh bah bonjour merci ouais voilà hola gracias pues ehm boh
    ciao grazie olá obrigado obrigada né ehh hoi bedankt öh hej yyy э ээ эм ну ага угу спасибо привет
    ครับ ค่ะ คะ ค่า จ้ะ จ้า นะ นะคะ เอ่อ อ่า อ๋อ อืม เออ โอเค เนอะ สวัสดี ขอบคุณ
    あの あのー ええ えー えっと えーと うん うーん はい まあ なんか なるほど
    嗯 啊 呃 哦 噢 哎 唉 哈哈 好的 谢谢 謝謝 你好 음 어 네 예
""")

# Grammar words, and the most general verbs and adverbs of speech.
FUNCTION_WORDS: Mapping[str, frozenset[str]] = {
    "en": _parse_word_list("""
        a an the this that these those some any each every either neither both all another other others
        such no none not nor much many more most few less least several enough own same
        i me my mine myself you your yours yourself he him his himself she her hers herself it its itself
        we us our ours ourselves they them their theirs themselves one ones
        someone somebody something somewhere somehow anyone anybody anything anywhere everyone everybody
        everything everywhere nobody nothing who whom whose what which when where why how whatever whether
        am is are was were be been being have has had having do does did done doing
        can cannot could may might must shall should will would ought gonna wanna gotta
        i'm i've i'll i'd you're you've you'll you'd he'll he'd she'll she'd it'll it'd we're we've we'll
        we'd they're they've they'll they'd that'll that'd there'll it's that's there's here's what's who's
        he's she's let's isn't aren't wasn't weren't haven't hasn't hadn't don't doesn't didn't can't
        couldn't won't wouldn't shouldn't could've would've should've ll ve re
        about above across after against along among around as at away back before behind below between
        beyond by down during except for from in inside instead into like near of off on onto out outside
        over per since than through throughout to towards toward under until till up upon via with within
        without and but or so if unless because cause although though while whereas however therefore
        otherwise then there here now again ago already also always almost else even ever just maybe never
        often once only perhaps please quite rather really sometimes soon still together too very well yet
        get gets got getting go goes going gone went know mean think say says said let
    """),
    "de": _parse_word_list("""
        der die das den dem des ein eine einen einem einer eines kein keine keinen nicht nichts ich du er
        sie es wir ihr mich mir dich dir ihn ihm ihnen uns euch sich man mein meine sein seine ihre unser
        unsere unseren dies diese dieser dieses diesen diesem alle alles jeder jede etwas viel viele mehr
        wer was wo wie wann warum welche bin bist ist sind war waren wäre habe hab hast hat haben hatte
        hatten hätte werde wird werden wurde wurden würde kann können könnte muss müssen soll sollen sollte
        sollten will wollen möchte gibt geht machen macht gemacht sagen gesagt glaube denke an am auf aus bei
        beim bis durch für gegen in im ins mit nach ohne seit über um unter von vom vor zu zum zur zwischen
        und oder aber denn dass weil wenn ob als also auch da dann dort hier jetzt heute noch schon nur sehr
        so ja nein doch mal halt eben genau gut ganz immer wieder vielleicht eigentlich einfach natürlich
        damit dafür dazu davon deshalb bisschen bitte
    """),
    "fr": _parse_word_list("""
        le la les un une des du de au aux ce cet cette ces ça cela ceci je tu il elle on nous vous ils elles
        me te se moi toi lui leur leurs y en mon ma mes ton ta son sa ses notre nos votre vos qui que quoi
        dont où quand comment pourquoi quel quelle tout toute tous toutes autre autres même chaque quelque
        chose rien ne pas plus moins suis est sommes êtes sont était sera serait soit être été ai as a avons
        avez ont avait avoir fait faire faut peut peux pouvons va vais allons vont doit devons veux dire dit
        pense crois à dans par pour sur sous avec sans chez entre vers avant après depuis pendant et ou mais
        donc car si comme parce alors puis aussi encore déjà très trop bien bon ben peu beaucoup ici là oui
        non enfin vraiment toujours maintenant c'est c'était j'ai n'est n'a qu'il qu'on qu'elle s'il d'un
        d'une d'accord aujourd'hui
    """),
    "es": _parse_word_list("""
        el la los las lo un una unos unas al del este esta esto estos estas ese esa eso esos yo tú él ella
        usted ustedes nosotros ellos me te se nos le les mi mis tu su sus nuestro nuestra que qué quien cual
        cuando donde como cómo porque todo toda todos todas otro otra cada algo nada mismo mucho muchos poco
        más menos no sí soy es somos son era fue ser sea será sido estoy está estamos están estar he ha hemos
        han hay había tengo tiene tenemos tienen tener hace hacer hecho puede podemos va voy vamos creo decir
        a ante con contra de desde en entre hacia hasta para por sin sobre y o ni pero si aunque entonces
        también ya muy bien bueno vale claro aquí ahí ahora hoy antes después siempre así solo cosa cosas
    """),
    "pt": _parse_word_list("""
        o a os as um uma uns ao aos à do da dos das no na nos nas num numa pelo pela este esta isto esse essa
        isso aquele eu tu você vocês ele ela nós eles elas gente me te se lhe meu minha seu sua nosso nossa
        que quem qual quando onde como porque tudo todo toda todos outro outra cada algo nada mesmo muito
        pouco mais menos não sim sou é somos são era foi ser será estou está estamos estão estar tá há tenho
        tem temos têm ter faz fazer pode podemos vai vou vamos acho dizer com de desde em entre até para pra
        por sem sobre e ou nem mas então também já ainda bem bom aqui aí lá agora hoje antes depois sempre
        assim só coisa
    """),
    "it": _parse_word_list("""
        il lo la i gli le un uno una del dello della dei degli delle al allo alla ai alle dal dalla nel nella
        nei sul sulla questo questa questi quello quella io tu lui lei noi voi loro mi ti si ci vi ne mio mia
        suo sua nostro nostra che chi cui cosa quale quando dove come perché tutto tutti altro ogni qualche
        niente molto poco po più meno non no sì sono è siamo era sarà sia essere stato ho hai ha abbiamo
        hanno avere fa fare fatto può possiamo deve dobbiamo va penso dire detto c'è a con da di fra tra in
        per senza su e ed o ma però se anche quindi allora cioè poi già ancora bene qui ora adesso oggi prima
        dopo sempre così solo
    """),
    "nl": _parse_word_list("""
        de het een deze die dit dat ik je jij u hij zij ze we wij jullie me mij hem haar ons onze hun zich
        mijn wie wat waar hoe wanneer waarom welke alle alles iets niets geen niet veel meer ben is zijn was
        waren heb hebt heeft hebben had word wordt worden kan kunnen moet moeten zal zullen zou wil willen ga
        gaat gaan doen denk zeggen aan bij door in met na naar om onder op over tegen tot uit van voor zonder
        en of maar want dus omdat als dan ook al nog wel toch er hier daar nu nou ja nee zo heel goed even
        gewoon eigenlijk misschien natuurlijk altijd weer te vandaag
    """),
    "sv": _parse_word_list("""
        en ett den det de denna detta jag du han hon vi ni man mig dig sig oss dem min sin vår våra vem vad
        var hur när varför vilken alla allt något några inte ingen mycket mer är vara varit har ha hade blir
        bli kan kunna ska skulle måste vill får kommer går gör göra tror tycker av efter från för i med mot
        om på till under utan vid över och eller men att som så då också ju väl bara här där nu ja nej bra
        lite liksom alltså kanske redan sedan idag
    """),
    "pl": _parse_word_list("""
        ten ta to te tego tej tym tych taki takie ja ty on ona my wy oni mi mnie nam nas się go ich nasz kto
        co który która które gdzie jak kiedy dlaczego wszystko coś nic nie tak jest są był była było być
        będzie mam ma mamy może można możemy musimy trzeba myślę bez dla do na nad o od po pod przed przez
        przy u w z za ze i a ale albo lub czy bo że żeby więc jeśli też także już jeszcze tylko bardzo tu
        tutaj tam teraz dzisiaj no dobrze właśnie
    """),
    "ru": _parse_word_list("""
        я ты он она оно мы вы они меня мне нас нам вас вам его её ее ему их им себя мой наш наша наши свой
        это этот эта эти этого этом то тот того такой кто что где как когда почему какой который которые
        все всё весь ничего не ни нет да есть был была было были быть будет будем может можно можем надо
        нужно давайте думаю сделать без в для до за из к на над о об от по под после перед при про с у через
        и а но или если чтобы потому поэтому тоже также уже ещё еще только очень так там тут здесь сейчас
        сегодня тогда потом вот же бы ли просто вообще значит хорошо
    """),
    "th": _parse_word_list("""
        ผม ฉัน ดิฉัน เรา เขา คุณ ท่าน มัน พวก พี่ น้อง นี้ นั้น นี่ นั่น อัน ที่ ซึ่ง อะไร ใคร ไหน ทำไม อย่างไร ยังไง
        เมื่อไร ทุก บาง แต่ละ อื่น เป็น คือ อยู่ มี ได้ ให้ จะ ต้อง ควร อาจ อาจจะ คง กำลัง เคย ยัง แล้ว ไม่ ใช่ ไหม
        มั้ย ไป มา ทำ เอา ใช้ ขอ คิด บอก พูด คุย ดู รู้ เห็น อยาก ช่วย ว่า ของ ใน บน กับ แก่ จาก ถึง ต่อ ตาม โดย
        เพื่อ สำหรับ เกี่ยว ระหว่าง ก่อน หลัง และ หรือ แต่ ถ้า เพราะ ก็ จึง เลย ด้วย อีก มาก กว่า แค่ เท่านั้น กัน
        ขึ้น ลง ไว้ การ ความ เรื่อง อย่าง แบบ ส่วน ตอน ตอนนี้ วัน วันนี้ คน ดี หน่อย เดี๋ยว งั้น ทั้ง เมื่อ ๆ
    """),
    "ja": _parse_word_list("""
        は が を に へ と で の も や か ね よ な て た だ し から まで より など けど ので のに って です
        ます ません ない ある あり いる い する なる なり これ それ あれ この その ここ そこ こと もの よう
        そう どう でも また もう まだ ちょっと 私 僕 我々 皆さん 何 方 人 時 今 今日 今回 次 前 後 中 的 件
        一つ 本当に 多分 大丈夫 必要 場合 感じ お願い
    """),
    "zh": _parse_word_list("""
        我 你 您 他 她 它 我们 我們 你们 你們 他们 他們 咱们 大家 自己 这 這 那 这个 這個 那个 那個 这些
        這些 这样 這樣 这里 這裡 什么 什麼 怎么 怎麼 哪 谁 誰 的 地 得 了 着 著 过 過 吗 嗎 呢 吧 是 有 没
        沒 没有 沒有 不 不是 在 会 會 能 要 想 可以 可能 应该 應該 需要 觉得 覺得 知道 说 說 看 做 来 來 去
        到 给 給 让 讓 把 被 对 對 从 從 跟 和 与 與 或者 但 但是 不过 不過 因为 因為 所以 如果 然后 然後
        而且 还是 還是 就 就是 也 都 还 還 又 再 才 先 很 太 更 最 比较 比較 已经 已經 现在 現在 今天 其实
        其實 一 一个 一個 一下 一些 个 個 上 下 中 里 好 多 时候 時候 关于 關於 我的 我是 都是 也是 还有
        還有
    """),
}


def detect_languages(word_counts: Mapping[str, int]) -> list[str]:
    """Return the `FUNCTION_WORDS` languages of a text, given the `word_counts` of its folded words.

    The lists can't be merged into one, because German "die" and French "son" are content words in English.
    """
    total_count = sum(word_counts.values())
    unmatched_counts = dict(word_counts)

    def count_matches(language: str) -> int:
        matched_counts = [count for word in FUNCTION_WORDS[language] if (count := unmatched_counts.get(word))]
        # Any two languages share a few short words by chance.
        return sum(matched_counts) if len(matched_counts) >= min(15, len(word_counts) // 4) else 0

    detected: list[str] = []
    min_share = 0.15
    while count_matches(best_language := max(FUNCTION_WORDS, key=count_matches)) > total_count * min_share:
        detected.append(best_language)
        unmatched_counts.update(dict.fromkeys(FUNCTION_WORDS[best_language], 0))
        min_share = 0.04  # A secondary language needs fewer matches.
    return detected
